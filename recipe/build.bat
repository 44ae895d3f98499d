"%PYTHON%" -m pip install . -v --no-deps --no-build-isolation -Csetup-args=-Dthreads=enabled -Csetup-args=-Dcuda=disabled
if errorlevel 1 exit 1
