"""What ties a table's rows together: copies, an order in time, and repeated entities.

`train` looks for these in a bounded sample, since each makes a random split flatter the model.
"""
