name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/lint

  tests:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, options: --full }
          - { os: macos-latest, options: "" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y fonts-wqy-microhei
      - run: ./lab test ${{ matrix.options }}
      - name: The slow tests that need nothing of Linux
        if: runner.os == 'macOS'
        run: |
          ./lab test --full --help >/dev/null
          .venv/bin/pytest -q -m slow tests/test_{authoring,classroom,consumer,crashtest,doctor,exercises,own_topology,progress,publisher,room,throughput}.py

  compose:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        rabbitmq: ["4.2.5", "4.3"]
    env:
      RABBITMQ: ${{ matrix.rabbitmq }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install -r requirements.txt
      - name: Start this version's image
        run: |
          sed -i "s/image: rabbitmq:.*/image: rabbitmq:$RABBITMQ-management/" docker-compose.yml
          docker compose up -d --wait
      - name: Check that the lessons will use it
        run: rabbitlab broker status --json | jq -e '.kind == "compose" and (.version | startswith(env.RABBITMQ))'
      - run: pytest --nbval notebooks/
      - if: failure()
        run: docker compose logs
