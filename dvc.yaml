# Every output has `persist`, or DVC would delete it, and any file of yours in it, before its stage runs.
# csiloc replaces what it wrote once the new output is whole, and refuses to replace anything else.
stages:
  # Checks params.yaml, and writes what each survey's model depends on: the settings that its
  # recipe reads, the files that they name, and the code. A survey is retrained only if its plan changes.
  plan:
    cmd: csiloc stage plan
    always_changed: true
    params:
      - params.yaml:
    outs:
      - plans:
          persist: true

  simulate:
    foreach: ${simulations}
    do:
      cmd: csiloc stage simulate ${key}
      params:
        - simulations.${key}
      outs:
        - data/simulated/${key}:
            persist: true

  train:
    foreach: ${surveys}
    do:
      cmd: csiloc stage train ${key}
      deps:
        - ${item.data}
        - plans/${key}.json
      outs:
        - results/${key}/model:
            persist: true
        - results/${key}/members:
            persist: true
        - results/${key}/report.html:
            persist: true
      metrics:
        - results/${key}/metrics.json:
            cache: false
            persist: true
      plots:
        - results/${key}/errors.csv:
            cache: false
            persist: true
            x: error_m
            y: share
            title: Share of samples within each error

  # DVC cannot see MLflow's store, so this always runs, and registers whatever the store lacks.
  register:
    cmd: csiloc stage register
    always_changed: true
    deps:
      - results
