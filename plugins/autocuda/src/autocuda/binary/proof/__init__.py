"""Shows that patched code does what the compiler's did. It knows nothing of how a patch was found.

It reads both versions from nvdisasm, and compares them a basic block at a time.
"""
