"""The tool around the library: users' files, `train`, reports, the server and the commands."""
