"""What sending fewer readings would have cost on a recorded history."""
