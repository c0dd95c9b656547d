from hindsight_experiments.cli import main

main()
