<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
  <timestamp>Tue Mar  3 10:00:00 2026</timestamp>
  <driver_version>570.211.01</driver_version>
  <attached_gpus>2</attached_gpus>
  <gpu id="00000000:1B:00.0">
    <product_name>NVIDIA H100 80GB HBM3</product_name>
    <product_architecture>Hopper</product_architecture>
    <mig_mode><current_mig>Disabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
    <mig_devices>None</mig_devices>
    <uuid>GPU-aaaaaaaa-0000-4000-8000-000000000001</uuid>
    <minor_number>1</minor_number>
    <vbios_version>96.00.01.00.01</vbios_version>
    <gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>
    <gpu_recovery_action>None</gpu_recovery_action>
    <pci><pci_bus_id>00000000:1B:00.0</pci_bus_id></pci>
    <fb_memory_usage><total>81559 MiB</total><used>1 MiB</used></fb_memory_usage>
    <ecc_mode><current_ecc>Enabled</current_ecc><pending_ecc>Enabled</pending_ecc></ecc_mode>
    <processes></processes>
  </gpu>
  <gpu id="00000000:2C:00.0">
    <product_architecture>Hopper</product_architecture>
    <mig_mode><current_mig>Enabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
    <mig_devices>
      <mig_device>
        <index>0</index>
        <gpu_instance_id>2</gpu_instance_id>
        <compute_instance_id>0</compute_instance_id>
        <fb_memory_usage><total>40448 MiB</total><used>900 MiB</used></fb_memory_usage>
      </mig_device>
      <mig_device>
        <index>1</index>
        <gpu_instance_id>2</gpu_instance_id>
        <compute_instance_id>1</compute_instance_id>
        <fb_memory_usage><total>40448 MiB</total><used>900 MiB</used></fb_memory_usage>
      </mig_device>
    </mig_devices>
    <uuid>GPU-aaaaaaaa-0000-4000-8000-000000000002</uuid>
    <gpu_virtualization_mode><virtualization_mode>Pass-Through</virtualization_mode></gpu_virtualization_mode>
    <gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>
    <fb_memory_usage><total>81559 MiB</total><used>950 MiB</used></fb_memory_usage>
    <processes>
      <process_info>
        <gpu_instance_id>2</gpu_instance_id>
        <pid>4100</pid>
        <process_name>trainer: rank 0</process_name>
        <used_memory>600 MiB</used_memory>
      </process_info>
      <process_info>
        <gpu_instance_id>2</gpu_instance_id>
        <pid>4200</pid>
        <process_name>python</process_name>
        <used_memory>N/A</used_memory>
      </process_info>
    </processes>
  </gpu>
</nvidia_smi_log>
