// Empty, for the reason in host_defines.h.
