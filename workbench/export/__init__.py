"""A scenario as one C++ program that needs only the vendor's toolkit."""
