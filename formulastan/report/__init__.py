"""Models and fits as people read them: text, HTML, equations and plots."""
