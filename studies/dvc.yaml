# Outside the default run. All: `dvc repro studies/dvc.yaml`. One: `dvc repro studies/dvc.yaml:study@mixing`.
vars:
  - ../params.yaml

stages:
  study:
    foreach: ${studies}
    do:
      wdir: ..
      cmd: csiloc stage study ${key}
      deps:
        # It changes with the survey's data, split and code, and its members are reused where they fit.
        - results/${item}/model
      params:
        - surveys.${item}
        - slopes
        - slope_ensemble
        - cascade
      outs:
        - studies/${key}.csv:
            cache: false
            persist: true
        - studies/${key}.png:
            cache: false
            persist: true
