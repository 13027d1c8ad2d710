"""One line of guidance for each agent framework. Only its own module imports a framework."""
