<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's default shared-memory segment (512 kB) is smaller than one camera image.
  This adds a 64 MB one. It names no network transport, so discovery limits such as
  ROS_LOCALHOST_ONLY keep their effect.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="keepsake" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
      <!-- A process that starts can miss the first answer, and then waits for the next of these. -->
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
