# Only the Dataset interface is taken from data/, so nothing of it is linked.
ferry_module(feed USES base config platform image augment)
