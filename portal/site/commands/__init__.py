"""The commands that work on a portal's data.

Loading Django's settings creates HEADROOM_HOME, which `--help` must not do. So each command imports the portal's
modules in its body, inside `portal_data()`.
"""
