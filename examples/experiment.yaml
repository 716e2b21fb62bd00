# shoal federate --config experiment.yaml
command: federate
preset: quick
algorithm: fedprox
mu: 0.01
rounds: 5
