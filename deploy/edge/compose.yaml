# One agent in a container. See docs/edge-hosts.md.
name: wattfed-agent

services:
  agent:
    build:
      context: ../..
      args: [TORCH_INDEX]
    command: [agent, --readings, /readings]
    restart: unless-stopped
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      options: {max-size: 10m, max-file: "3"}
    environment:
      - WATTFED_JOIN
      - WATTFED_SHARE
      - WATTFED_TIMEZONE
      - WATTFED_HOUSEHOLD
      - WATTFED_HOME_ASSISTANT
      - WATTFED_HOME_ASSISTANT_TOKEN
      - WATTFED_SENSOR
      - WATTFED_READ_SENSORS
      - WATTFED_TRAIN
      - WATTFED_ALLOW_UNMASKED
    volumes:
      # Without a folder of readings, this one is empty, and the meter is Home Assistant's.
      - ${WATTFED_READINGS:-no-readings}:/readings:ro
      - state:/data
    healthcheck:
      test: test -e /data/connected
      start_period: 2m

volumes:
  no-readings:
  state:
