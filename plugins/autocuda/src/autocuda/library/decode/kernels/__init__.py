"""A step's kernels. Each may start early, and so reads only static buffers before `wait`."""
