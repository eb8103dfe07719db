pub(crate) fn of<T: serde::de::DeserializeOwned>() -> String {
    std::any::type_name::<T>().into()
}
