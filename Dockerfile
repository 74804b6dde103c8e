FROM python:3.14-slim-bookworm

# PyPI's torch for Linux is a CUDA build of several gigabytes.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

WORKDIR /src
COPY constraints.txt ./
RUN pip install --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch

COPY pyproject.toml README.md LICENSE ./
COPY core core
COPY server server
COPY client_agent client_agent
COPY dashboard_api dashboard_api
COPY launcher launcher
COPY cli cli
RUN pip install --constraint constraints.txt .

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --home-dir /data wattfed \
    && install -d -o wattfed -g wattfed -m 700 /data \
    && install -d -o wattfed -g wattfed /generated/postgres /generated/redis /generated/wattfed \
        /inboxes/1 /inboxes/2 /inboxes/3 /inboxes/4 /inboxes/5 /inboxes/6

USER 10001
WORKDIR /data
ENV WATTFED_DIR=/data
ENTRYPOINT ["wattfed"]
