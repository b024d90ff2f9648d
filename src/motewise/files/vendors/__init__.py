"""What particular loggers, historians and databases put in their exports."""
