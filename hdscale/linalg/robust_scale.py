"""The constant that turns a median absolute deviation into an estimate of a standard deviation."""

# For a Gaussian, this is the standard deviation over the median absolute deviation.
DEVIATION_PER_MAD = 1.4826
