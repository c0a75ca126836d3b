"""Generate the add-on's ``quadruped.npz`` from tables of anatomy. This tool requires SciPy.

Lengths are in withers heights unless stated otherwise.
"""
