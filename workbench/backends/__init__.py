"""Each back end is a Driver, with its Compute and its Transfers. They judge nothing."""
