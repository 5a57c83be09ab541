# The published schedule: the method's own if its config has one, else PI-CCA's, which is in train.yaml.
