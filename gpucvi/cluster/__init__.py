"""The clustering algorithms, as scikit-learn estimators that share their work."""
