"""The outer steps of bilevel training, which learn an augmentation against validation shapes."""
