"""Files of named arrays: NumPy, HDF5 and MATLAB."""
