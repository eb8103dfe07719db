//! Whether the user has told MPI to keep off shared memory, as is done to measure a network on one
//! machine. Only the environment is read, which is also where `mpirun --mca` puts its settings.

pub(super) fn allows_shared_memory() -> bool {
    allowed_in(|name| std::env::var(name).ok())
}

fn allowed_in(lookup: impl Fn(&str) -> Option<String>) -> bool {
    let setting = |name: &str| {
        let value = lookup(name)?.trim().to_ascii_lowercase();
        (!value.is_empty()).then_some(value)
    };
    let open_mpi = setting("OMPI_MCA_btl").is_none_or(|list| match list.strip_prefix('^') {
        Some(excluded) => !names_any(excluded, &["vader", "sm"]),
        None => names_any(&list, &["vader", "sm", "smcuda"]),
    });
    // UCX's `cma` and `knem` carry no messages by themselves.
    let ucx = setting("UCX_TLS").is_none_or(|list| match list.strip_prefix('^') {
        Some(excluded) => {
            let lacks = |one| names_any(excluded, &["all", "sm", "shm", "mm", one]);
            !(lacks("posix") && lacks("sysv"))
        }
        None => names_any(&list, &["all", "sm", "shm", "mm", "posix", "sysv", "xpmem"]),
    });
    let mpich = ["MPIR_CVAR_NOLOCAL", "MPIR_CVAR_NO_LOCAL", "MPICH_NOLOCAL", "MPICH_NO_LOCAL"]
        .into_iter()
        .filter_map(setting)
        .all(|value| matches!(&*value, "0" | "no" | "false" | "off"));
    let intel = setting("I_MPI_FABRICS").is_none_or(|fabrics| fabrics.starts_with("shm"));
    open_mpi && ucx && mpich && intel
}

fn names_any(list: &str, names: &[&str]) -> bool {
    list.split(',').any(|item| names.contains(&item.trim().trim_start_matches(['^', '\\'])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transport_that_the_user_chose_is_respected() {
        let allows = |environment: &str| {
            allowed_in(|name| {
                let mut pairs = environment.split(';').filter_map(|pair| pair.split_once('='));
                pairs.find(|(key, _)| *key == name).map(|(_, value)| value.to_owned())
            })
        };
        for environment in [
            "",
            "OMPI_MCA_btl=",
            "OMPI_MCA_btl=self, vader",
            "OMPI_MCA_btl=tcp,sm,self",
            "OMPI_MCA_btl=^openib,smcuda",
            "UCX_TLS=all",
            "UCX_TLS=rc,SM,self",
            "UCX_TLS=^tcp,posix",
            "MPIR_CVAR_NOLOCAL=0;MPICH_NO_LOCAL=False",
            "I_MPI_FABRICS=shm:ofi",
        ] {
            assert!(allows(environment), "{environment}");
        }
        for environment in [
            "OMPI_MCA_btl=tcp,self",
            "OMPI_MCA_btl=^vader",
            "OMPI_MCA_btl=^openib,sm",
            "OMPI_MCA_btl=vader,self;UCX_TLS=tcp",
            "UCX_TLS=rc,cma,self",
            "UCX_TLS=^shm",
            "UCX_TLS=^sysv,posix",
            "MPIR_CVAR_NOLOCAL=1",
            "MPICH_NO_LOCAL=yes",
            "I_MPI_FABRICS=ofi",
        ] {
            assert!(!allows(environment), "{environment}");
        }
    }
}
