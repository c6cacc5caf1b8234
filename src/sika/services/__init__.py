"""What a principal may do. Every front end calls these services, and each call authorizes.

A method that takes a `Thread`, a `Run` or an `Assistant` trusts it, since only an authorized call gives one.
"""
