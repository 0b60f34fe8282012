"""Kernels: small descriptions of native functions, each of which can write its own LLVM IR.

Sizes, strides and addresses are arguments, so one kernel serves many layers and batch sizes.
"""
