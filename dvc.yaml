stages:
  # Checks params.yaml, and writes what each survey's model depends on: the settings that its
  # recipe reads, the files that they name, and the code. A survey is retrained only if its plan changes.
  plan:
    cmd: csiloc stage plan
    always_changed: true
    params:
      - params.yaml:
    outs:
      - plans

  simulate:
    foreach: ${simulations}
    do:
      cmd: csiloc stage simulate ${key}
      params:
        - simulations.${key}
      outs:
        - data/simulated/${key}

  train:
    foreach: ${surveys}
    do:
      cmd: csiloc stage train ${key}
      deps:
        - ${item.data}
        - plans/${key}.json
      outs:
        # These stay until new ones are whole, and a store that lacks them is filled from them first.
        - results/${key}/model:
            persist: true
        - results/${key}/members:
            persist: true
        - results/${key}/report.html
      metrics:
        - results/${key}/metrics.json:
            cache: false
      plots:
        - results/${key}/errors.csv:
            cache: false
            x: error_m
            y: share
            title: Share of samples within each error

  # DVC cannot see MLflow's store, so this always runs, and registers whatever the store lacks.
  register:
    cmd: csiloc stage register
    always_changed: true
    deps:
      - results
