# Copy the job that suits you to .github/workflows/, and set the repository variables that it names.
name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  # Any language: `lowmark run` gives the tests a broker and its addresses.
  # LOWMARK_GIT is the URL of lowmark's repository, and LOWMARK_REV a commit in it.
  with-the-binary:
    runs-on: ubuntu-latest
    env:
      LOWMARK_GIT: ${{ vars.LOWMARK_GIT }}
      LOWMARK_REV: ${{ vars.LOWMARK_REV }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        id: cache
        with:
          path: ~/.cargo/bin/lowmark
          key: lowmark-${{ runner.os }}-${{ runner.arch }}-${{ vars.LOWMARK_REV }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$LOWMARK_GIT" --rev "$LOWMARK_REV" lowmark
      - run: lowmark run --topic orders:3 -- make test

  # A service container. LOWMARK_IMAGE is where you pushed the image that the Dockerfile builds.
  # The runner waits for the image's own health check.
  with-the-image:
    runs-on: ubuntu-latest
    services:
      lowmark:
        image: ${{ vars.LOWMARK_IMAGE }}
        ports:
          - 127.0.0.1:9092:19092
          - 127.0.0.1:8081:8081
          - 127.0.0.1:9644:9644
    env:
      KAFKA_BOOTSTRAP_SERVERS: 127.0.0.1:9092
      SCHEMA_REGISTRY_URL: http://127.0.0.1:8081
      LOWMARK_ADMIN: http://127.0.0.1:9644
    steps:
      - uses: actions/checkout@v4
      - run: make test
