"""The only part of Keepsake that imports rclpy. It translates messages and holds no algorithm."""
