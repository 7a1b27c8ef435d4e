"""Internal indices, which judge a partition by the data alone. One module holds one family."""
