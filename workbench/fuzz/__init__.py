"""Random correct scenarios, run on a back end and on the simulator, which must agree."""
