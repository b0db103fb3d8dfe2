"""LangChain's types to the wire's, and back."""
