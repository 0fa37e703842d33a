"""True figures from labels that come late, or for only some of the predictions."""
