# Your own homes in place of simulated ones:
#   WATTFED_DATA=/path/to/folder docker compose -f compose.yaml -f deploy/compose.data.yaml up
services:
  provision:
    environment:
      WATTFED_DATA: /homes
      WATTFED_TIMEZONE:
      WATTFED_WEATHER_TIMEZONE:
    volumes:
      - type: bind
        source: ${WATTFED_DATA:?set it to the folder that holds readings.csv or readings.parquet}
        target: /homes
        read_only: true
        bind: {create_host_path: false}
