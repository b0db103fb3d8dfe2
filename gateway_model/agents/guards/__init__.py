"""What an agent does about a turn that went wrong."""
