"""The checked calls that operations make: ask the checker, have the back end do it, commit."""
