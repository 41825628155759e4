name: notebooks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  nbval:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        broker: [compose, embedded]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt
      - if: matrix.broker == 'compose'
        run: docker compose up -d --wait
      - name: Check that the lessons will use this broker
        env:
          BROKER: ${{ matrix.broker }}
        run: rabbitlab broker start --json | jq -e '.kind == env.BROKER'
      - run: pytest --nbval notebooks/
      - if: failure() && matrix.broker == 'compose'
        run: docker compose logs
