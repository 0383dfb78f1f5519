"""The back end of `workbench export`, which writes its calls down as C++."""
