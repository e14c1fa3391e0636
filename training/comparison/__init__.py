"""`compare`: several ways of augmenting, trained alike over several seeds."""
