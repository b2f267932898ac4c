<?xml version="1.0" encoding="UTF-8"?>
<!--
  The node's own profile; keepsake_ros/ros/transport.py says when it applies.
  A best-effort camera with Fast DDS's default segment overwrites each image before it is read,
  and only the camera could enlarge that. So topics arrive over UDP, whose buffer is ours to size.
  Services, and everything that the node sends, use the large shared-memory segment.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>large_udp</transport_id>
      <type>UDPv4</type>
      <receiveBufferSize>33554432</receiveBufferSize>
      <maxInitialPeersRange>32</maxInitialPeersRange>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="keepsake" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>large_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
      <!-- A process that starts can miss the first answer, and then waits for the next of these. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <subscriber profile_name="topics" is_default_profile="true">
    <unicastLocatorList>
      <locator><udpv4/></locator>
    </unicastLocatorList>
  </subscriber>
  <subscriber profile_name="service">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </subscriber>
  <subscriber profile_name="ros_discovery_info">
    <historyMemoryPolicy>PREALLOCATED_WITH_REALLOC</historyMemoryPolicy>
  </subscriber>
</profiles>
