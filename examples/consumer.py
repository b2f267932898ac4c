"""Reads the memory's output with cv_bridge and sensor_msgs_py, from a ROS distribution."""

import rclpy
from cv_bridge import CvBridge
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from sensor_msgs_py.point_cloud2 import read_points

from keepsake_ros.msg import MemoryEvent

bridge = CvBridge()


def on_event(event):
    for keyframe in event.admitted:
        if keyframe.image.width:
            picture = bridge.imgmsg_to_cv2(keyframe.image, desired_encoding="bgr8")
            print(f"keyframe {keyframe.id} came, with shape {picture.shape}")
    for id in event.evicted:
        print(f"keyframe {id} went")


def on_cloud(cloud):
    for x, y, z, id in read_points(cloud, field_names=["x", "y", "z", "id"]):
        print(f"keyframe {id} is at {x:.2f} {y:.2f} {z:.2f}")


rclpy.init()
node = rclpy.create_node("consumer")
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(MemoryEvent, "keepsake/events", on_event, 16)
node.create_subscription(PointCloud2, "keepsake/keyframe_cloud", on_cloud, latched)
rclpy.spin(node)
