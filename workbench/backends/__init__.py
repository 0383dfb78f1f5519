"""Driver calls for the simulator, CUDA and HIP. Thin, with no policy."""
