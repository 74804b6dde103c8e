"""The real coordinator and agent, with a task whose training is only noise."""
