//! The tags that BOINC reads in each element.

#[derive(Clone, Copy, PartialEq)]
pub enum ValueKind {
    Element,
    Text,
    Integer,
    Decimal,
    Flag,
}

/// An element's tags by kind of value, with spaces between. A `!` marks one that is required.
struct ElementSchema {
    path: &'static str,
    tags: &'static [(ValueKind, &'static str)],
}

use ValueKind::{Decimal, Flag, Integer, Text};

pub const ROOTS: [&str; 6] =
    ["app_config", "job_desc", "version", "plan_classes", "input_template", "output_template"];

/// The outer elements of BOINC's other files.
pub const OTHER_ROOTS: [&str; 12] = [
    "account",
    "app_info",
    "app_init_data",
    "boinc",
    "cc_config",
    "client_state",
    "boinc_db_dump_spec",
    "global_preferences",
    "gui_urls",
    "nvc_config",
    "project_files",
    "vbox_job",
];

const ELEMENTS: &[ElementSchema] = &[
    ElementSchema {
        path: "app_config",
        tags: &[
            (ValueKind::Element, "app app_version"),
            (Integer, "project_max_concurrent"),
            (Flag, "report_results_immediately"),
        ],
    },
    ElementSchema {
        path: "app_config/app",
        tags: &[
            (ValueKind::Element, "gpu_versions"),
            (Text, "name!"),
            (Integer, "max_concurrent"),
            (Flag, "fraction_done_exact report_results_immediately"),
        ],
    },
    ElementSchema {
        path: "app_config/app/gpu_versions",
        tags: &[(Decimal, "gpu_usage! cpu_usage!")],
    },
    ElementSchema {
        path: "app_config/app_version",
        tags: &[(Text, "app_name! plan_class cmdline"), (Decimal, "avg_ncpus ngpus")],
    },
    ElementSchema {
        path: "job_desc",
        tags: &[
            (ValueKind::Element, "task! unzip_input zip_output"),
            (Flag, "enable_graphics_support"),
        ],
    },
    ElementSchema {
        path: "job_desc/task",
        tags: &[
            (
                Text,
                "application! exec_dir setenv command_line stdin_filename stdout_filename \
                 stderr_filename checkpoint_filename fraction_done_filename",
            ),
            (Decimal, "weight time_limit"),
            (Integer, "priority"),
            (Flag, "daemon forward_slashes multi_process append_cmdline_args"),
        ],
    },
    ElementSchema { path: "job_desc/unzip_input", tags: &[(Text, "zipfilename!")] },
    ElementSchema { path: "job_desc/zip_output", tags: &[(Text, "zipfilename! filename!")] },
    ElementSchema {
        path: "version",
        tags: &[
            (ValueKind::Element, "file"),
            (Text, "api_version file_prefix"),
            (Flag, "is_wrapper beta dont_throttle needs_network"),
        ],
    },
    ElementSchema {
        path: "version/file",
        tags: &[(Text, "physical_name! logical_name url"), (Flag, "main_program copy_file gzip")],
    },
    ElementSchema { path: "plan_classes", tags: &[(ValueKind::Element, "plan_class")] },
    ElementSchema {
        path: "plan_classes/plan_class",
        tags: &[
            (
                Text,
                "name! cpu_feature cpu_model_regex cpu_vendor_regex gpu_type gpu_type_regex \
                 gpu_utilization_tag os_regex project_prefs_regex project_prefs_tag",
            ),
            (
                Integer,
                "exclude_vbox_version max_threads min_boinc_wsl_distro_version min_libc_version \
                 min_metal_support user_id min_android_version max_android_version min_batch \
                 max_batch min_cal_target max_cal_target min_core_client_version \
                 max_core_client_version min_cuda_version max_cuda_version min_driver_version \
                 max_driver_version min_nvidia_compcap max_nvidia_compcap \
                 min_opencl_driver_revision max_opencl_driver_revision min_opencl_version \
                 max_opencl_version min_vbox_version max_vbox_version min_wu_id max_wu_id",
            ),
            (
                Decimal,
                "avg_ncpus cpu_frac gpu_peak_flops_scale gpu_ram_used_mb infeasible_random \
                 mem_usage_base_mb mem_usage_per_cpu_mb min_gpu_peak_flops max_gpu_peak_flops \
                 min_gpu_ram_mb min_ncpus min_os_version max_os_version ngpus projected_flops_scale",
            ),
            (
                Flag,
                "cal cuda docker double_precision_fp is64bit need_amd_libs need_ati_libs \
                 nthreads_cmdline opencl project_prefs_default_true virtualbox vm_accel_required \
                 without_opencl wsl",
            ),
        ],
    },
    ElementSchema { path: "input_template", tags: &[(ValueKind::Element, "file_info workunit!")] },
    ElementSchema {
        path: "input_template/file_info",
        tags: &[
            (Text, "physical_name url md5_cksum"),
            (Integer, "number"),
            (Decimal, "nbytes gzipped_nbytes"),
            (Flag, "gzip sticky no_delete executable report_on_rpc"),
        ],
    },
    ElementSchema {
        path: "input_template/workunit",
        tags: &[
            (ValueKind::Element, "file_ref"),
            (Text, "command_line"),
            (
                Decimal,
                "rsc_fpops_est rsc_fpops_bound rsc_memory_bound rsc_bandwidth_bound rsc_disk_bound",
            ),
            (
                Integer,
                "batch delay_bound min_quorum target_nresults max_error_results max_total_results \
                 max_success_results size_class",
            ),
        ],
    },
    ElementSchema {
        path: "input_template/workunit/file_ref",
        tags: &[(Text, "open_name! file_name"), (Integer, "file_number"), (Flag, "copy_file")],
    },
    ElementSchema { path: "output_template", tags: &[(ValueKind::Element, "file_info result!")] },
    ElementSchema {
        path: "output_template/file_info",
        tags: &[
            (Text, "name! url!"),
            (Decimal, "max_nbytes!"),
            (
                Flag,
                "generated_locally upload_when_present gzip_when_done no_delete sticky optional",
            ),
        ],
    },
    ElementSchema {
        path: "output_template/result",
        tags: &[(ValueKind::Element, "file_ref"), (Flag, "report_immediately")],
    },
    ElementSchema {
        path: "output_template/result/file_ref",
        tags: &[(Text, "file_name! open_name!"), (Flag, "copy_file optional no_validate")],
    },
];

#[derive(Clone, Copy)]
pub struct Tag {
    pub name: &'static str,
    pub value: ValueKind,
    pub is_required: bool,
}

pub fn tags_in(path: &str) -> Vec<Tag> {
    let lists =
        ELEMENTS.iter().filter(|element| element.path == path).flat_map(|element| element.tags);
    let tags = lists.flat_map(|&(value, names)| {
        names.split(' ').map(move |name| Tag {
            name: name.trim_end_matches('!'),
            value,
            is_required: name.ends_with('!'),
        })
    });
    tags.collect()
}

/// The element of this kind of file in which a tag belongs.
pub fn home_of(root: &str, name: &str) -> Option<&'static str> {
    let mut paths =
        ELEMENTS.iter().map(|element| element.path).filter(|path| path.starts_with(root));
    paths.find(|path| tags_in(path).iter().any(|tag| tag.name == name))?.rsplit('/').next()
}
