package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"
)

// What v1 lacks travels in the same annotations as crdbridge's, so that the replies can be compared.
type carried struct{ key, head string }

var timeZone, priority, suspend = carry("timeZone"), carry("priority"), carry("suspend")

func carry(field string) carried {
	sum := sha256.Sum256(fmt.Appendf(nil, `["v2",["spec",%q],false]`, field))
	head := fmt.Sprintf(`{"format":1,"version":%q,"version":"v2","path":["spec",%q],"parent":1,"value":`,
		"Backup.bench.example.com", field)
	return carried{fmt.Sprintf("carry.crdbridge/%x", sum[:10]), head}
}

func stash[T any](meta *ObjectMeta, where carried, value *T) {
	if value == nil {
		return
	}
	if meta.Annotations == nil {
		meta.Annotations = map[string]string{}
	}
	text, _ := json.Marshal(value)
	meta.Annotations[where.key] = where.head + string(text) + `,"homeless":true}`
}

func restore[T any](meta *ObjectMeta, where carried) *T {
	var entry struct {
		Value *T `json:"value"`
	}
	if text, found := meta.Annotations[where.key]; found {
		delete(meta.Annotations, where.key)
		_ = json.Unmarshal([]byte(text), &entry)
	}
	return entry.Value
}

func up(meta *ObjectMeta, old *SpecV1) (*SpecV2, error) {
	spec := &SpecV2{Shared: old.Shared, Schedule: old.CronSpec, Policy: Policy{old.Retries}}
	for _, job := range old.Jobs {
		var timeout time.Duration
		if job.Timeout != "" {
			var err error
			if timeout, err = time.ParseDuration(job.Timeout); err != nil {
				return nil, err
			}
		}
		spec.Jobs = append(spec.Jobs, JobV2{job.Job, int64(timeout.Seconds())})
	}
	spec.TimeZone = restore[string](meta, timeZone)
	spec.Priority = restore[int64](meta, priority)
	spec.Suspend = restore[bool](meta, suspend)
	return spec, nil
}

func down(meta *ObjectMeta, spec *SpecV2) (*SpecV1, error) {
	old := &SpecV1{Shared: spec.Shared, CronSpec: spec.Schedule, Retries: spec.Policy.Retries}
	for _, job := range spec.Jobs {
		timeout := ""
		if job.TimeoutSeconds != 0 {
			timeout = (time.Duration(job.TimeoutSeconds) * time.Second).String()
		}
		old.Jobs = append(old.Jobs, JobV1{job.Job, timeout})
	}
	stash(meta, timeZone, spec.TimeZone)
	stash(meta, priority, spec.Priority)
	stash(meta, suspend, spec.Suspend)
	return old, nil
}

func convert[From, To any](raw []byte, desired string, step func(*ObjectMeta, *From) (*To, error)) (any, error) {
	var from Object[From]
	err := json.Unmarshal(raw, &from)
	to := &Object[To]{TypeMeta: TypeMeta{desired, from.Kind}, Metadata: from.Metadata, Status: from.Status}
	if err == nil && from.Spec != nil {
		to.Spec, err = step(&to.Metadata, from.Spec)
	}
	return to, err
}
