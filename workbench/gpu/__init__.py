"""The checked calls that operations make: ask the model, have the back end do it, record it."""
