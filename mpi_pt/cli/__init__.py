"""The mpi-pt command: parse, call one public function, print."""
