"""Train on a sequence of tasks: `python train.py experiment=demo`. `--help` lists the options."""

from picca.cli.train import main

if __name__ == "__main__":
    main()
